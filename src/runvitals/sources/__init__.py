"""One file for each thing read. No other layer reads the machine's counters."""
