// Option pricing and formula evaluation. everyday.json lists their launches.

#include <cstdint>

template <typename T>
__device__ inline T normal_cdf(T x) {
  return T(0.5) * (1 + erf(x * T(0.7071067811865476)));
}

// Black-Scholes prices of calls and puts.
template <typename T>
__global__ void black_scholes(T* call, T* put, const T* spot, const T* strike, const T* years,
                              T rate, T volatility, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const T s = spot[i], k = strike[i], t = years[i], spread = volatility * sqrt(t);
    const T d = (log(s / k) + rate * t) / spread + spread / 2, discounted = k * exp(-rate * t);
    const T price = s * normal_cdf(d) - discounted * normal_cdf(d - spread);
    call[i] = price;
    put[i] = price - s + discounted;
  }
}

__device__ inline float next_uniform(uint32_t& state) {
  state ^= state << 13;
  state ^= state >> 17;
  state ^= state << 5;
  return ((state >> 8) + 1) * 0x1p-24f;
}

// Monte Carlo price of an Asian call; a path ends early if it falls to the barrier.
__global__ void monte_carlo(double* total, int steps, float drift, float spread, float barrier) {
  uint32_t state = (blockIdx.x * blockDim.x + threadIdx.x + 1) * 2654435761u;
  float price = 1, sum = 0;
  for (int step = 0; step < steps && price > barrier; ++step) {
    const float radius = sqrtf(-2 * __logf(next_uniform(state)));
    price *= __expf(drift + spread * radius * __cosf(6.2831853f * next_uniform(state)));
    sum += price;
  }
  double payoff = price > barrier ? fmaxf(sum / steps - 1, 0.0f) : 0;
  for (int d = 16; d > 0; d /= 2) payoff += __shfl_down_sync(0xffffffff, payoff, d);
  if (threadIdx.x % 32 == 0) atomicAdd(total, payoff);
}

// European put on a binomial tree, one block an option; 2 (steps + 1) floats of shared memory.
__global__ void binomial_tree(float* price, const float* strike, int steps, float log_up,
                              float up_weight, float down_weight) {
  extern __shared__ float levels[];
  for (int j = threadIdx.x; j <= steps; j += blockDim.x)
    levels[steps % 2 * (steps + 1) + j] =
        fmaxf(strike[blockIdx.x] - expf((2 * j - steps) * log_up), 0.0f);
  for (int level = steps - 1; level >= 0; --level) {
    __syncthreads();
    float* now = levels + level % 2 * (steps + 1);
    const float* later = levels + (level + 1) % 2 * (steps + 1);
    for (int j = threadIdx.x; j <= level; j += blockDim.x)
      now[j] = up_weight * later[j + 1] + down_weight * later[j];
  }
  if (threadIdx.x == 0) price[blockIdx.x] = levels[0];
}

__device__ __noinline__ double bond_price(double yield, double coupon, int years) {
  double price = pow(1 + yield, -(double)years);
  for (int year = 1; year <= years; ++year) price += coupon * exp(-year * log1p(yield));
  return price;
}

// Yield to maturity by the secant method, which calls a pricing function until it converges.
__global__ void bond_yield(double* yield, const double* quote, const double* coupon,
                           const uint8_t* extra_years, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int years = 2 + extra_years[i];
  double old = 0.03, now = 0.05, old_error = bond_price(old, coupon[i], years) - quote[i];
  for (int step = 0; step < 20; ++step) {
    const double error = bond_price(now, coupon[i], years) - quote[i];
    if (fabs(error) < 1e-8) break;
    const double next = now - error * (now - old) / (error - old_error);
    old = now;
    old_error = error;
    now = fmax(next, -0.5);
  }
  yield[i] = now;
}

using Payoff = float (*)(float spot, float strike);
__device__ float call_payoff(float spot, float strike) { return fmaxf(spot - strike, 0.0f); }
__device__ float digital_payoff(float spot, float strike) { return tanhf(20 * (spot - strike)); }
__device__ float log_payoff(float spot, float strike) { return logf(spot / strike); }
__device__ float power_payoff(float spot, float strike) { return powf(spot, 1.5f) - strike; }
__device__ Payoff payoffs[4] = {call_payoff, digital_payoff, log_payoff, power_payoff};

// Mean payoff of each trade over scenarios, through a table of function pointers.
__global__ void value_trades(float* value, const uint8_t* kind, const float* strike,
                             const float* spots, int scenarios, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const Payoff payoff = payoffs[kind[i]];
  float sum = 0;
  for (int s = 0; s < scenarios; ++s) sum += payoff(spots[s], strike[i]);
  value[i] = sum / scenarios;
}

// Interprets bytecode for trading signals; `sharing` neighbouring threads run one program.
__global__ void interpret_signals(float* signal, const uint8_t* code, const float* input,
                                  int length, int sharing, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const uint8_t* program = code + (size_t)(i / sharing) * length;
  const float x = input[i];
  float a = x, b = 1;
  for (int pc = 0; pc < length; ++pc) {
    switch (program[pc]) {
      case 0:
        a += b;
        break;
      case 1:
        a *= x;
        break;
      case 2:
        b = a;
        a = x;
        break;
      case 3:
        a = fmaxf(a, b);
        break;
      case 4:
        a = 1 / (1 + fabsf(a));
        break;
      case 5:
        a = sqrtf(1 + fabsf(a));
        break;
      case 6:
        a = expf(-fabsf(a));
        break;
      case 7:
        b = sinpif(a);
        break;
      default:
        a = 0.5f * (a - b);
    }
  }
  signal[i] = a;
}
