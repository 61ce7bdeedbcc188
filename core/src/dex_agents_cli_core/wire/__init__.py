"""What harnesses share between their framework and the provider's HTTP API."""
