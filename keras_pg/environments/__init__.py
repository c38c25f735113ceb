"""Loading environments, checking what they return, and mapping their spaces to rows."""
