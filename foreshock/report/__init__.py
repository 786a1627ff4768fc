"""The report on a cluster: `survey` turns queries into findings and figures, and `page` lays them out."""
