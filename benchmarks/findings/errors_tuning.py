"""Errors, crashes and hangs, and healthy jobs that look like them. The rules are tuned on these.

Each is a script in error_jobs/, and a faulty one states its own truth through error_jobs/truth.py.
"""

import signal

from script_kit import PYTHON, Scripts, torchrun

scripts = Scripts("error_jobs")
healthy, faulty = scripts.healthy, scripts.faulty

# Exceptions
faulty("trainer_meets_unknown_label")
faulty("resume_with_another_width")
faulty("lightning_squeezes_last_batch")
faulty("lightning_rank_meets_nan")
faulty("all_ranks_call_through_ddp", torchrun(3))
faulty("trainer_callback_saves_tensor", torchrun(2))
faulty("rank_loader_meets_cut_image", torchrun(3))
faulty("prefetch_thread_dies", stop_after=60)
faulty("checkpoint_thread_dies")
faulty("pool_meets_torn_record")
faulty("actor_dies_and_learner_reads_eof")
faulty("main_logs_error_and_exits")
faulty("ranks_log_errors_and_exit", torchrun(3))

# Crashes
faulty("view_outlives_its_mapping")
faulty("loader_worker_strides_too_far")
faulty("rank_fails_native_assertion", torchrun(3))

# Hangs
faulty("lightning_saves_on_rank_zero_only", torchrun(3), stop_after=60)
faulty("rank_outwaits_the_timeout", torchrun(3))
faulty("threads_take_locks_in_turn", stop_after=60)
faulty("parent_joins_before_draining", stop_after=70)  # its workers compute for the first 8 s
faulty("decoder_fills_unread_pipe", stop_after=60)
faulty("loader_worker_backtracks", stop_after=90)
faulty("rank_spins_in_native_sampler", torchrun(3), stop_after=90)

# Healthy
healthy("batch_size_is_found")
healthy("download_is_retried")
healthy("search_has_failing_fits")
healthy("optional_kernels_are_tried")
healthy("model_compiles_after_warmup")
healthy("rank_zero_saves_slowly", torchrun(3))
healthy("solver_takes_one_long_call")
healthy("server_idles_until_stopped", stop_after=60, exit_code=-signal.SIGTERM)
healthy("evaluator_idles_until_timeout", ["timeout", "50", *PYTHON], exit_code=124)
