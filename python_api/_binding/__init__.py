"""What every public function is made with: `api`, argument checks, and lazy imports."""
