// Not centred.
data {
  int<lower=1> rows, groups;
  array[rows] int<lower=0, upper=groups - 1> group;
  vector[rows] x, y;
}
transformed data {
  matrix[rows, 1] design = to_matrix(x);
  array[rows] int place;
  for (i in 1:rows) {
    place[i] = group[i] + 1;
  }
}
parameters {
  real centre, slope;
  real<lower=0> spread, noise;
  vector<offset=centre, multiplier=spread>[groups] level;
}
model {
  centre ~ normal(0, 5);
  slope ~ normal(0, 5);
  spread ~ std_normal();
  noise ~ std_normal();
  level ~ normal(centre, spread);
  y ~ normal_id_glm(design, level[place], [slope]', noise);
}
