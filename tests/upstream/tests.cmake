set_tests_properties(upstream/aiter PROPERTIES LABELS aiter)
set_tests_properties(upstream/vllm PROPERTIES LABELS vllm)
