"""Reading pictures, masks, flow and arrays as examples; augmentation; and classical fills and flow."""
