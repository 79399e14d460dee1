"""Models for photographs of any size: a frozen pretrained trunk under a small head."""
