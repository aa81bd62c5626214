"""The intermediate form that specs, passes and backends share: expressions over named axes, and specs made of them."""
