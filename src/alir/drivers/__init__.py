"""What reading a database and publishing to one have in common: URLs and drivers."""
