"""What every other package needs: errors, storage, settings, hardware and process groups."""
