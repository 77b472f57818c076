"""Override, export, apply and compare the crosswalks that `match` and `align` produce."""
