<?xml version="1.0" encoding="UTF-8"?>
<!-- Receive over UDP alone, at the usual addresses and ports, so that no peer writes to us
     through shared memory. Fast DDS 2 and 3 both read this file. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="symtrack_udp" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
