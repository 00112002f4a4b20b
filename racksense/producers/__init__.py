"""Where samples come from: collectors, file readers and the simulator."""
