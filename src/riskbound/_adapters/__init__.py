"""What riskbound knows about each model library. No module here imports its library."""
