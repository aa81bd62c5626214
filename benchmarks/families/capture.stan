// Only the sites with no sighting need a sum, and the sightings at the others count through their total.
data {
  int<lower=1> rows, visits;
  vector[rows] x;
  array[rows] int<lower=0, upper=visits> y;
}
transformed data {
  int sightings = sum(y);
  int unseen = 0;
  for (count in y) {
    unseen += count == 0;
  }
  matrix[rows, 1] design = to_matrix(x);
  vector[unseen] x_unseen = x[head(sort_indices_asc(y), unseen)];
}
parameters {
  real intercept, slope;
  real<lower=0, upper=1> detection;
}
model {
  intercept ~ normal(0, 1.5);
  slope ~ normal(0, 1.5);
  detection ~ beta(2, 2);
  sightings ~ binomial(visits * (rows - unseen), detection);
  // Every site counts as present. An unseen one then gains (1 - detection)^visits plus the odds of absence.
  real missed = visits * log1m(detection);
  target += bernoulli_logit_glm_lupmf(rep_array(1, rows) | design, intercept, [slope]');
  target += unseen * missed + sum(log1p_exp(-(missed + intercept) - slope * x_unseen));
}
