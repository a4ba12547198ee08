"""From a manifest and scanner files to checked, cached samples."""
