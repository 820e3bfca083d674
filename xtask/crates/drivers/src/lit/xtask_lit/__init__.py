"""What runs inside lit for xtask."""
