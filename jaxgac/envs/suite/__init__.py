"""The DeepMind Control Suite's tasks (Tassa et al. 2018), on the models that `dm_control` installs."""
