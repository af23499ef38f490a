"""Wreck's emulation: a job as its scripts see and steer it. The rest of the broker knows nothing of this.

records, record_edits, notes    the record under `lwj.N`, read and written
changes                         the events `wreck.state.*`, and watches on records
requests                        `job.create`, `job.submit`, and the events that run and kill jobs
defaults, plugins               what the KVS and the attribute `wrexec.lua_pattern` add to jobs
"""
