"""Leaks with their holders, other things that run out, and healthy twins. Rules are tuned on these.

A model wrote them without sight of the rules. Each is a script in holder_jobs/, where kit.py and
tiny.py are links. The errors of a GPU are stand-ins: a job raises the text with made-up figures.
"""

from script_kit import DEFAULT_THREADS, Scripts, torchrun

scripts = Scripts("holder_jobs")
healthy, leak = scripts.healthy, scripts.leak

# Leaks, each with the names by which its holder is known
leak("lightning_never_clears_outputs", "training_step_outputs")
leak("validation_sums_losses_with_graphs", "total_loss")
leak("hooks_record_every_activation", "activations")
leak("auroc_is_never_reset", "auroc", "preds", "target")
leak("trainer_keeps_teacher_states", "TEACHER_STATES")
leak("loader_workers_cache_images", "decoded")
leak("rank_zero_gathers_predictions", "all_predictions", launcher=torchrun(2))
leak("video_writer_falls_behind", "backlog")
leak("features_are_cached_without_bound", "spectrogram")
leak("episodes_share_a_class_list", "observations")
leak("slices_keep_whole_recordings", "onsets")
leak("pandas_concatenates_in_a_loop", "combined")
leak("service_never_expires_sessions", "sessions")
leak("log_handler_has_no_target", "buffer")
leak("loader_workers_touch_annotations", "annotations", fault="copy_on_write")

# Growth that no Python object holds
leak("native_decoder_never_frees")
leak("small_results_fragment_the_heap")

# Other things that run out
healthy("thread_pool_for_each_step", fault="thread_growth")
scripts.oversubscribed("pool_workers_use_every_core")
scripts.disk_full("checkpoints_fill_the_disk", "size=48m")
scripts.gpu_oom("cuda_attention_is_too_large", "too_big")
scripts.gpu_oom("cuda_cache_is_in_pieces", "fragmentation")
scripts.gpu_oom("vllm_finds_the_card_taken", "neighbour")
scripts.gpu_oom("cuda_shares_process_with_tensorflow", "outside_torch")
scripts.gpu_oom("cuda_fraction_is_too_low", "cap")

# Healthy
healthy("replay_deque_is_still_filling")
healthy("lru_cache_is_still_filling")
healthy("image_cache_fills_and_levels")
healthy("lightning_clears_outputs_each_epoch")
healthy("shards_are_loaded_then_trained_on")
healthy("thread_pool_grows_to_its_size")
healthy("finder_handles_cuda_errors")
healthy("extension_builds_in_parallel", alone=True)
healthy("one_process_uses_every_core", DEFAULT_THREADS, alone=True)
healthy("checkpoints_are_rotated", disk="size=48m", alone=True)
