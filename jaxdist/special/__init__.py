"""Special functions on arrays, accurate in float32."""
