<?xml version="1.0" encoding="UTF-8"?>
<!-- For simulated flights. By default a missed announcement, and the last acknowledgement, each
     wait 3 s. Only Fast DDS 3 reads this file, and it names no address or transport. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="prompt" is_default_profile="true">
    <rtps><builtin><discovery_config>
      <leaseAnnouncement><sec>0</sec><nanosec>200000000</nanosec></leaseAnnouncement>
    </discovery_config></builtin></rtps>
  </participant>
  <data_writer profile_name="prompt" is_default_profile="true">
    <times><heartbeat_period><sec>0</sec><nanosec>100000000</nanosec></heartbeat_period></times>
  </data_writer>
</profiles>
