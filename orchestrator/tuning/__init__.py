"""Running fits as Ray Tune trials. Only `start` and `slots` may be imported before Ray is started."""
