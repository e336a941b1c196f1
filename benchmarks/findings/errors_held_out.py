"""Errors, crashes and hangs, and healthy jobs that look like them. Never tune on them.

A model wrote them without sight of the rules. Each is a script in held_out_error_jobs/, where
truth.py and tiny.py are links to those of error_jobs/.
"""

from script_kit import Scripts, torchrun

scripts = Scripts("held_out_error_jobs")
healthy, faulty = scripts.healthy, scripts.faulty

# Exceptions
faulty("ranks_leave_a_head_unused", torchrun(2))
faulty("ranks_make_the_same_folder", torchrun(2))
faulty("spawned_rank_gets_doubles")
faulty("trainer_metric_expects_two_classes")
faulty("lightning_keeps_hidden_state")
faulty("loader_collates_unequal_images")
faulty("dataset_map_meets_null_text")
faulty("sweep_trial_names_unknown_schedule")
faulty("residuals_broadcast_to_a_square")

# Crashes
faulty("rank_multiplies_bad_sparse_matrix", torchrun(3))
faulty("token_file_is_rewritten")

# Hangs
faulty("rank_has_one_more_batch", torchrun(3), stop_after=60)
faulty("trainer_rank_retries_for_ever", torchrun(3), stop_after=60)
faulty("workers_fork_after_openmp", stop_after=60)
faulty("pool_loses_a_task", stop_after=60)
faulty("metrics_thread_outlives_training", stop_after=60)

# Healthy
healthy("rank_zero_tokenizes_first", torchrun(2))
healthy("loader_skips_bad_samples")
healthy("generated_programs_are_graded")
healthy("client_waits_out_rate_limit")
