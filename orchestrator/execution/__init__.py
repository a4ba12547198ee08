"""Running fits as Ray Tune trials. All that knows Ray is here."""
