"""Choosing installs. Pure: nothing here touches the disk or starts a process."""
