"""Why a run failed, in words that hold none of its values, and how to run it again."""
