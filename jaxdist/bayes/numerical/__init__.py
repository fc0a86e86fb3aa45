"""Posteriors for any prior, by quadrature or the Laplace approximation."""
