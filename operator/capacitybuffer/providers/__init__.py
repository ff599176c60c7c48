"""What differs from one cloud to the next, behind `interface.Provider`. Each cloud has a folder."""
