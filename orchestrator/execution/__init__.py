"""Running a schedule's fits as Ray Tune trials. All that knows Ray is here.

`runner` is the way in. `dispatch`, `slots` and `worker_monitor` decide what runs where, and reach Ray only through the
interface in `executor`. `tune_executor`, `worker`, `data_access`, `cluster` and `start` implement it on Ray. `node` and
`head_election` form a cluster out of a scheduler's jobs.
"""
