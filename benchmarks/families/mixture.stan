data {
  int<lower=1> rows;
  vector[rows] y;
}
parameters {
  ordered[2] centre;
  vector<lower=0>[2] width;
  real<lower=0, upper=1> share;
}
model {
  centre ~ normal(0, 3);
  width ~ std_normal();
  share ~ beta(4, 4);
  for (value in y) {
    target += log_mix(share, normal_lpdf(value | centre[1], width[1]), normal_lpdf(value | centre[2], width[2]));
  }
}
