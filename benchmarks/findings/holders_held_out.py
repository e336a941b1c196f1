"""Leaks with their holders, other things that run out, and healthy twins. Never tune on them.

A model wrote them without sight of the rules. Each is a script in held_out_holder_jobs/, where
kit.py and tiny.py are links. The errors of a GPU are stand-ins: a job raises the text with made-up
figures.
"""

from script_kit import DEFAULT_THREADS, Scripts, torchrun

scripts = Scripts("held_out_holder_jobs")
healthy, leak = scripts.healthy, scripts.leak

# Leaks, each with the names by which its holder is known
leak("lightning_callback_keeps_batches", "examples")
leak("running_centre_keeps_its_graph", "centre")
leak("hook_is_added_at_each_step", "_forward_hooks")
leak("ranks_keep_correlation_inputs", "spearman", "preds", "target", launcher=torchrun(2))
leak("completions_keep_their_scores", "completions")
leak("spawned_worker_remembers_lines", "seen")
leak("uploader_thread_keeps_failures", "unsent")
leak("default_argument_is_a_cache", "memo", "positions")
leak("nodes_register_with_their_class", "registry")
leak("first_tokens_keep_whole_outputs", "embeddings")
leak("memoized_frames_are_never_dropped", "results", "daily_table")
leak("futures_keep_their_results", "futures")
leak("errors_keep_their_frames", "skipped")
leak("figures_are_never_closed", "figs", "Gcf")
leak("pool_reads_the_documents", "DOCUMENTS", fault="copy_on_write")

# Growth that no Python object holds
leak("native_plans_are_never_destroyed")
leak("sqlite_table_grows_in_memory")

# Other things that run out
healthy("client_for_each_request", fault="thread_growth")
scripts.oversubscribed("folds_train_on_every_core")
scripts.disk_full("small_files_use_up_the_inodes", "size=256m,nr_inodes=6000")
scripts.gpu_oom("jax_asks_for_a_huge_buffer", "too_big")
scripts.gpu_oom("rocm_cache_is_in_pieces", "fragmentation")
scripts.gpu_oom("cuda_card_is_shared", "neighbour")
scripts.gpu_oom("cuda_shares_process_with_an_index", "outside_torch")
scripts.gpu_oom("xpu_optimizer_does_not_fit", "too_big")

# Healthy
healthy("bounded_queue_is_still_filling")
healthy("workers_fill_a_bounded_cache")
healthy("frame_window_is_still_filling")
healthy("rollout_window_is_trimmed")
healthy("metric_is_reset_each_epoch")
healthy("corpus_is_indexed_then_searched")
healthy("short_lived_pools_are_closed")
healthy("long_batches_are_skipped")
healthy("pool_has_a_worker_for_each_core", alone=True)
healthy("folds_share_the_cores", DEFAULT_THREADS, alone=True)
healthy("logs_are_rotated", disk="size=32m", alone=True)
