"""What operators use before changing a rule and after an incident."""
