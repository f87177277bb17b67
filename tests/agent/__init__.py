"""The scripts of a machine, run in a temporary folder with stand-ins for the system's programs."""
