"""Times the product through each of its interfaces, beside its alternatives and its floors."""
