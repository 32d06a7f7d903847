"""Can the tests be trusted? Their false alarms and power on simulated problems, beside other packages."""
