"""Workers run the sessions that have work and no owner, on one machine or as a pool."""
