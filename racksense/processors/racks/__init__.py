"""The rack as the unit: each NVLink domain's health, its reservations, and what its policy does."""
