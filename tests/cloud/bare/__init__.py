"""Machines that begin as a cloud's do: a VM with a bare Debian 12, and an apt source beside it."""
