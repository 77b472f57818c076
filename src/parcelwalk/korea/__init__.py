"""The Korean profile: the products of the land portal, their codes, and parcel numbers (PNU)."""
