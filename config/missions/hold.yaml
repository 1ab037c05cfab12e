# Stay where the vehicle is, for this many seconds and then until told otherwise.
hold: 5
