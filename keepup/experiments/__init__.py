"""The experiments of Knowles et al. (2024) and Etchegoyhen et al. (2021)."""
