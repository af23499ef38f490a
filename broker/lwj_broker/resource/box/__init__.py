"""What the instances on one host tell each other through the lock folder, and what each concludes from it.

There is no coordinator. `board` is the medium, `notices` what is posted on it, and `usage_log` each user's
past. From those, `fair_share` deals the free GPUs, so that every instance comes to the same result.
`memory` counts reserved memory in the same way.
"""
