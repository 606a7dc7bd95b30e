"""The plant's side of the wire: plants, their defects, the safety gate and the plant node."""
