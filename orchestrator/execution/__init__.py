"""Running a schedule's fits as Ray Tune trials. All that knows Ray is here.

`runner` is the way in. `first_contact`, `dispatch`, `batches`, `retries`, `slots` and `worker_monitor` decide what runs
where, and reach Ray only through the interface in `executor`. `tune_executor`, `worker`, `data_access` and `cluster`
implement it on Ray, which `session`, `start`, `lean_ray` and `preload` start. `node` and `head_election` form a cluster
out of a scheduler's jobs.
"""
