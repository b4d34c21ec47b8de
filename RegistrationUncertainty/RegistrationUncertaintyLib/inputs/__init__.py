"""Users' images, transforms, landmarks and case lists, turned into LPS millimetres or refused."""
