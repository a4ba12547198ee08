"""From a scan's pixels to a sample's."""
