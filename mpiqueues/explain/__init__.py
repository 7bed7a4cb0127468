"""Why a job is stuck, wrong or slow: causes and culprits as plain values, with no English in them."""
