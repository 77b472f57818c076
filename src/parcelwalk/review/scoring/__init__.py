"""The probability that a parcel's two records are discrepant."""
