"""The seam to a framework: one model reply, its failures and its price."""
