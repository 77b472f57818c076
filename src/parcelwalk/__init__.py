"""Learn how two land classifications correspond. The functions to call are in `parcelwalk.api`."""
