"""The policy file. Its keys are spelt out here, so no rename elsewhere can change the format."""
